"""Linear Gaussian state-space inference: filter, smoother, likelihood and censoring.

The model is a sum of multivariate Ornstein-Uhlenbeck processes, the *components*. The covariance of analyte a at hour s
with analyte b at hour t is

    sum_q covariances[q, a, b] exp(-|s - t| rates[q])  +  covariances[-1, a, b] if they share a row.

The last component is noise that is correlated within a row, so there is one more component than there are time scales.
A result may also have independent noise, which is how censored results and outliers enter.

Parameters common to the package
--------------------------------
scores : (rows, analytes), results on the normal scale less their prior mean; NaN in missing cells
noise_variances : (rows, analytes), the variance of each result's independent noise
hours : (rows,), ascending within each series
offsets : (series + 1,), the first row of each series, then the row count
rates : (time scales,), the decay rate of each persistent component, per hour
covariances : (components, analytes, analytes)
"""
