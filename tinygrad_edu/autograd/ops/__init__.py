"""The table of ops. In a rule, g is the upstream gradient and y the op's own output."""
