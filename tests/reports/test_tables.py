import io

from dela_tf.reports import tables
from dela_tf.reports.plots import sensitivity_plot

NAME = r"a|b_c <i> $\x$ & 100%"


def test_names_stay_text():
    assert tables.markdown([["h"], [NAME]]).splitlines()[2] == r"| a\|b_c \<i\> \$\\x\$ \& 100% |"
    expected = r"a\textbar{}b\_c \textless{}i\textgreater{} \$\textbackslash{}x\$ \& 100\% \\"
    assert expected in tables.latex([["h"], [NAME]])


def test_the_sensitivity_plot_orders_beta_and_takes_any_name():
    def result(beta, score):
        figures = {"mean": {"average_precision": score}, "std": {"average_precision": 0}}
        return {"dataset": NAME, "model": "dela", "beta": beta, "folds": [1], **figures}

    figure = sensitivity_plot([result(1, 0.3), result(0, 0.1), result(1e-3, 0.2)])
    figure.savefig(io.BytesIO())
    assert figure.axes[0].lines[0].get_ydata().tolist() == [0.1, 0.2, 0.3]
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == ["0", "0.001", "1"]
