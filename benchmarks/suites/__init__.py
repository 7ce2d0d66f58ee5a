"""One module per suite. The command line finds every module here by its name.

A suite defines `run(options: Options) -> Iterator[Table]`. Each table is printed as it is yielded
and saved as JSON. A suite whose hardware is missing yields a table with only a note.
"""
