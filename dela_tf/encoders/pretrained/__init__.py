"""Pretrained text and picture encoders, through KerasHub. They need the `pretrained` extra."""
