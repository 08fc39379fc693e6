"""DuDeM (Feng et al., 2026): a CNN and a capsule branch, fused, for a class and a box."""
