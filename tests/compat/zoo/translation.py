from modeltranslation.translator import TranslationOptions, register

from tests.compat.zoo.models import Translated


@register(Translated)
class TranslatedOptions(TranslationOptions):
    fields = ["value"]
