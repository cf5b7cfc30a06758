"""Makes run-time checks cheap, in LLVM IR whose variables are registers, before it is optimised.

symbols            the functions that `lower` calls and that are recognised here
listing            reads a function's text as blocks, with their dominators
linear             linear expressions, and conditions on them
meaning            what each register holds, and what is known at each place
prover             decides whether a condition follows from what is known
effects            decides what code a check may move ahead of
rewriting, loops   drop the checks that are proved, merge the others, and move them out of loops
writing            the code that takes their place

Whatever is not understood is taken as an unknown value, so its check stays.
"""
