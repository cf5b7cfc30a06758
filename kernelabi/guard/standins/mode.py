"""How the stand-ins run, which `installed` sets without loading numpy or a device."""

sanitizing = False
