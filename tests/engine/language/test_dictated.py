import pytest

from antiphon.engine.language.dictated import with_figures, with_spelled_words


def written_down(text, language):
    return with_figures(with_spelled_words(text, language), language)


@pytest.mark.parametrize(
    ("heard", "written"),
    [
        ("S, I, O, B, H, A, N", "SIOBHAN"),
        ("It's spelled P-R-U-IT-T.", "It's spelled PRUITT."),
        ("That's H U G, H E S", "That's HUGHES"),
        ("N. G. U. Y. E. N.", "NGUYEN."),
        ("A, double B, O, double T", "ABBOTT"),
        ("B as in boy, A for apple, um, R, R", "BARR"),
        ("S, A, M, I need a table", "SAM, I need a table"),
        ("R A V I and then Patel, P A T E L", "RAVI and then Patel, PATEL"),
        ("four zero zero zero zero zero zero seven", "40000007"),
        ("Zero, zero, four, nine, three, zero, one.", "0049301."),
        ("It's oh seven nine, four three four, one nine", "It's 079, 434, 19"),
        ("Oh, four one five five five", "Oh, 41555"),
        ("Five. Seven. Seven, four. Six. Three. Zero.", "5774630."),
        ("Sure. Four one five. Five five five. Zero one.", "Sure. 415, 555, 01."),
        ("For four. Five, five, five, one, two, one, two", "For four. 5551212"),
        ("Oh. Four one five five", "Oh. 4155"),
        ("Testing, one, two, three, four", "Testing, 1, 2, 3, 4"),
    ],
)
def test_what_is_dictated_is_written_down(heard, written):
    assert written_down(heard, "en") == written


@pytest.mark.parametrize(
    "text",
    [
        "Is it A, B, C or D?",
        "Plan B, I think.",
        "I live in the U.S.A. now",
        "OK, I got a TV, a DVD and a PC",
        "One or two, maybe three, at four.",
        "Oh oh oh oh",
        "one eight hundred five five five",
        "double five one two three",
    ],
)
def test_other_words_stay_as_they_are(text):
    assert written_down(text, "en") == text


def test_digits_follow_the_language():
    assert written_down("cero cuatro cuatro siete", "es-MX") == "0447"
    assert written_down("one two three four", "xx") == "one two three four"
