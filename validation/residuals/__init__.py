"""Whether a model suits its data, from arrays alone: the data, and replicates of them.

At a draw from the posterior, data that the model made are one more replicate of that draw (Johnson
2007). So each row's rank among its replicates is uniform, whatever the likelihood and however many
effects were fitted, and the replicates give the null distribution of any statistic of those ranks.
"""
