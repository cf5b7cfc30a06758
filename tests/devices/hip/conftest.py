from tests.stand_in import hip

# They need the stand-in, so `test_processes.py` runs them in a process that has it.
collect_ignore = [] if hip.is_in_use() else ["driven"]
