"""An operator as a program: its flags, its process and its manifests."""
