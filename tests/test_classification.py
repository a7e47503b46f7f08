import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

from xraybow import InputError
from xraybow.classification import BagClassifier


def stripes(rng, blue, side=64):
    image = rng.integers(150, 220, (side, side, 1)).repeat(3, axis=2).astype(np.uint8)
    image[8:40:4, 8:56] = (20, 60, 190) if blue else (70, 160, 50)
    return image


def classifier(**settings):
    return BagClassifier("cspin", 12, spacing=4, n_jobs=1, **settings)


def test_max_avg_and_bag_each_join_the_views_in_their_own_way(rng):
    holds = [True, False] * 8
    model = classifier().fit([[stripes(rng, h), stripes(rng, h)] for h in holds], holds)
    blue, green = stripes(rng, True), stripes(rng, False)
    high, low = model.decision_function([[blue, blue], [green, green]])[:, 0]
    joined = {
        rule: model.set_params(multiview=rule).decision_function([[blue, green]]).item()
        for rule in ("max", "avg", "bag")
    }
    assert high > 0 > low
    assert joined["max"] == pytest.approx(high) and joined["avg"] == pytest.approx((high + low) / 2)
    histogram = model.encoder_.transform([[blue, green]])
    assert joined["bag"] == pytest.approx(model.machines_[0].decision_function(histogram).item())
    assert joined["bag"] != pytest.approx(joined["avg"], abs=0.01)


def test_it_takes_images_with_labels_and_scikit_learn_tunes_it(rng):
    labels = ["gun", "clean"] * 10
    images = [stripes(rng, label == "gun") for label in labels]
    search = GridSearchCV(classifier(), {"n_words": [1, 12]}, cv=2, error_score="raise")
    model = search.fit(images, labels).best_estimator_
    assert (model.n_words, model.classes_, search.best_score_) == (12, ("gun",), 1)
    verdicts = model.screen([stripes(rng, True), stripes(rng, False)])
    assert [verdict.status for verdict in verdicts] == ["flagged", "clear"]


@pytest.mark.parametrize("setting", [{"multiview": "mx"}, {"kernel": "chi"}, {"C": 0}])
def test_a_mistyped_setting_gets_one_message_wherever_it_is_given(setting):
    model = classifier()
    with pytest.raises(InputError) as changed:
        model.set_params(n_words=5, **setting)
    with pytest.raises(InputError) as fitted:
        classifier(**setting).fit([])
    assert str(changed.value) == str(fitted.value) and model.n_words == 12
