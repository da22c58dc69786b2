"""The `itedist` command. Each subcommand imports its code when it runs, so that the others start quickly."""
