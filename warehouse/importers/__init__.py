"""Reading other tools' training logs.

`paths` finds the files, `formats` makes a table of each, `names` and `cells` say what it holds, `tables`
splits it into runs, `curves` settles each run's history, and `store` writes it. `logs` calls them in turn.
"""
