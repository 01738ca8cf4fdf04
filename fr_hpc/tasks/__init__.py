"""The built-in tasks, which join the cluster half to the checking half."""
