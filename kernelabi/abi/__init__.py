"""What a kernel takes, how compiled code records that, and whether a launch supplies it.

kinds, signature    parameters, kernels and variables as plain data
tables/             those values stored inside PTX
verdict, verify/    a launch, and each of its arguments, checked against them
declarations        a signature declared in Python, checked against the compiled one
diagnostics/        the message for an argument that is refused
index_space         how the shape of `forall` reaches a kernel
numbers             which host values are numbers
waiver, faults      `ka.reinterpret`, and the record of a kernel's fault
"""
