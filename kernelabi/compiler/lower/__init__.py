"""Stage 3: writes the checked tree as the text of an LLVM module.

program                             the whole module, kernel entry points, and calls to and from C++
statements, expressions             one case for each node of the tree
memory, arithmetic, powers, device  the operations that those nodes need
index_space                         a thread's index under `forall`
faults, naming                      run-time checks, and the array names in their messages
builder, module, datalayout         the state of a function and of a module, and LLVM's types
"""
