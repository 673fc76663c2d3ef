"""One formulation's viscosity, written for a flow solver."""
