"""The back end for Linux: Landlock, seccomp, namespaces, and the supervisor that puts workers behind them."""
