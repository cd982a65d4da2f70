"""`python -m dela_tf` is the `dela` command."""

from dela_tf.cli.main import main

main()
