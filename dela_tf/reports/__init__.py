"""The HTML report, its plots and attributions, and benchmark tables."""

from dela_tf.support.lazy import on_first_use

_HOMES = {
    "write_report": "page",
    "label_drivers": "attribution",
    "row_drivers": "attribution",
    "learning_curves": "plots",
    "automation_plot": "plots",
    "search_plot": "plots",
    "calibration_plot": "plots",
    "confusion_plot": "plots",
    "drivers_plot": "plots",
    "gates_plot": "plots",
    "sensitivity_plot": "plots",
}
__all__ = list(_HOMES)
__getattr__ = on_first_use(__name__, _HOMES)
