"""The tables of README.md and languages.md, from the shipped curves.

published.csv holds the figures of Tables 4 to 7 in Kann, Cho and Bowman (2019).
whole-dev/ is an export of morph runs that were stopped on their whole dev files.
"""
