"""Flow curves: the Quemada chain, flow laws, instrument files and formulation families."""
