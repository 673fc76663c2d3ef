"""Proofs that rules hold: sign reasoning, search for violations, and bounding and splitting."""

from symphys.proof.auditing import audit, audit_or_abort, worst_points
from symphys.proof.findings import Audit, Finding

__all__ = ["Audit", "Finding", "audit", "audit_or_abort", "worst_points"]
