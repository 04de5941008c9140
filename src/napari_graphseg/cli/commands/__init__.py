"""One module for each subcommand of ``graphseg``. Each implements `cli.application.Command`."""
