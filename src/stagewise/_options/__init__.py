"""What makes one field an option: its checks, its keyword, and its key in a config file."""
