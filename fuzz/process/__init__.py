"""Running cases and scripts in other processes, where a crash or a hang can be observed."""
