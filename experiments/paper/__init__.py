"""The experiments of Davoodi and Komeili's paper, on Brink's own logs. README.md discusses the results."""
