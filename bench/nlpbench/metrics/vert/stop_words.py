"""The stop words that Word Mover's Distance ignores. The paper does not publish its list."""

_ENGLISH = """
a an the this that these those each any all both some such other same own few more most no nor not only
i me my we our you your he him his she her it its they them their who whom which what
myself ourselves yourself himself herself itself themselves
am is are was were be been being have has had having do does did doing can will should s t
and but or if because as while than so then when where why how here there now once again further just too very
of at by for with about against between into through during before after above below to from
up down in out on off over under until
"""
_CZECH = """
a i ani ale nebo či že aby když protože pokud jak jako než tak také též už již ještě jen pouze ne
v ve na s se z ze k ke o od do po pro při za před nad pod u bez mezi přes
být je jsou jsem jsi jsme jste byl byla bylo byli byly bude budou by si
já ty on ona ono my vy oni mu ho jí jim nám nás jeho její jejich svůj své svou
ten ta to ti tento tato toto tím toho tom který která které kteří co kdo kde kdy tam tu zde
"""

STOP_WORDS = {"en": frozenset(_ENGLISH.split()), "cs": frozenset(_CZECH.split())}
