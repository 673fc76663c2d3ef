"""Flow curves as functions of the formulation."""
