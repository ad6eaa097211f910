"""The commands: flags in, text out. Nothing below this folder prints, or knows of argparse."""
