"""Model-written sentences on four subjects, in which a subject's name never occurs."""

import random
from itertools import product

from tweetcat.records import Post

THINGS = {
    "cooking": "risotto,lasagne,sourdough,the frying pan,a curry recipe,roast chicken,garlic soup,pancakes,the oven",
    "sport": "the penalty,our goalkeeper,the marathon,a tennis final,the league title,the referee,basketball,"
    "a home run,the coach",
    "weather": "the thunderstorm,heavy rain,the heatwave,a blizzard,thick fog,the forecast,hail,strong winds,frost",
    "finance": "my mortgage,the stock market,interest rates,a savings account,the tax bill,dividends,inflation,"
    "my pension fund,the bank loan,bond yields",
}
FRAMES = [
    "Still thinking about {}",
    "Has anyone else noticed {} today",
    "My sister keeps talking about {}",
    "Not sure how I feel about {}",
    "All morning it has been {}",
    "Tell me more about {} please",
]
#: With no word in common with the things above.
UNSEEN = {
    "cooking": "Simmer onions until golden, then add tomatoes",
    "sport": "Strikers scored twice before half time",
    "weather": "Cloudy skies, scattered showers later",
    "finance": "Investors sold shares after poor earnings",
}


def generate_sentences(seed=0):
    """Texts and their subjects, shuffled."""
    rows = [
        (frame.format(thing), name)
        for name, things in THINGS.items()
        for thing, frame in product(things.split(","), FRAMES)
    ]
    random.Random(seed).shuffle(rows)
    return [text for text, _ in rows], [name for _, name in rows]


def make_posts(texts):
    return [Post(id=str(number), text=text) for number, text in enumerate(texts)]
