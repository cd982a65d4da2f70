"""The layouts in which tools export their data. Each is one file with a `Layout`."""

from dela_tf.data.layouts.argilla import Argilla
from dela_tf.data.layouts.base import Layout
from dela_tf.data.layouts.doccano import Doccano
from dela_tf.data.layouts.front_matter import FrontMatter
from dela_tf.data.layouts.google_forms import GoogleForms
from dela_tf.data.layouts.label_studio import LabelStudio
from dela_tf.data.layouts.prodigy import Prodigy
from dela_tf.data.layouts.qualtrics import Qualtrics
from dela_tf.data.layouts.redcap import Redcap
from dela_tf.data.layouts.suggestions import Suggestions
from dela_tf.data.layouts.surveymonkey import SurveyMonkey
from dela_tf.data.layouts.tag_files import TagFiles
from dela_tf.data.layouts.voc import PascalVoc
from dela_tf.data.layouts.yolo import Yolo

# Where two could read the same data, the earlier one does.
LAYOUTS: list[Layout] = [
    *(LabelStudio(), Prodigy(), Argilla(), Doccano(), Suggestions()),
    *(Qualtrics(), SurveyMonkey(), Redcap(), GoogleForms()),
    *(PascalVoc(), Yolo(), TagFiles(), FrontMatter()),
]
