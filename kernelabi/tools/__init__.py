"""The command line and the mypy plugin.

cli, arguments              the commands and their options
survey, examination         what each file holds: cached, and compiled in parallel
check, pairs, locking       the verdicts
interface, lockfile, changes    signatures as data, as text, and compared
bindings, mypy              typed modules for C++, and the plugin
reports                     findings in each format
"""
