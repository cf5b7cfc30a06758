"""Verifies the launches and ctypes calls of a program that was not written for kernelabi."""
