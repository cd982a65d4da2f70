"""The page on which a person checks rows while a model learns from them."""
