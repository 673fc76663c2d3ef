"""The model: its nodes, rules, domains and data, and the program of steps that it lowers to."""
