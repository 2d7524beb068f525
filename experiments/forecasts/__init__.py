"""The figures of docs/forecast.md that compare the forecast with gradient boosting."""
