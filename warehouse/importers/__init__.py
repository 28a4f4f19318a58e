"""Other tools' training logs, imported by a line of stages. Each returns a value, and changes none.

read/     files -> logs, by one of read/formats/
runs/     logs -> runs: which logs are resumes or copies of one run
labels/   runs -> their task, language, seed, phase and config, as `precedence` settles them
plan      runs and what is stored -> what will be written, and why. Its steps are in planning/.
write     the plan -> the database
"""
