"""DDPVT-Net (Yao et al., 2025), for polyp segmentation."""
