"""CEL for Discovery: the variables, functions and compiled programs of a query."""
