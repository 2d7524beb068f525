"""The experiments of Davoodi and Komeili's paper, on Brink's own logs. docs/paper.md reads the results."""
