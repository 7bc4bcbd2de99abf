"""The selective scan and its kernels."""
