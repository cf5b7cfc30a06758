"""What the CUDA and HIP devices share, since both drivers have the same streams and events.

`vendor` lists what each of them supplies. `lifetimes` delays releases, and `pool` and `streams`
build on it. `device` puts them together, and `failures` has the errors that both can give.
"""
