"""Getting good rules: trying a rules file on real runs, and drafting one from a policy."""
