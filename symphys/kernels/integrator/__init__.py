"""An adaptive integrator, with sensitivities, of rates that the compiled evaluator computes."""
