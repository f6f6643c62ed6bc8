"""The exploration paper: Manss, Kuehner and Shutin (2022). Equation numbers are its own."""
