"""The symbols of units, each with the key by which Babel knows its name in any language."""

from babel.units import format_unit


def _keys(pairs: str) -> dict[str, str]:
    return dict(pair.split("=") for pair in pairs.split())


METRIC = _keys(
    "km/h=kilometer-per-hour km=kilometer m=meter cm=centimeter mm=millimeter kg=kilogram g=gram "
    "mg=milligram ml=milliliter h=hour min=minute °C=celsius °F=fahrenheit °=degree MB=megabyte "
    "GB=gigabyte"
)
IN_ENGLISH = METRIC | _keys(
    "ft=foot mi=mile yd=yard lb=pound lbs=pound oz=ounce tsp=teaspoon tbsp=tablespoon gal=gallon "
    "L=liter mL=milliliter dL=deciliter mcg=microgram µg=microgram m²=square-meter m³=cubic-meter "
    "km²=square-kilometer ft²=square-foot ms=millisecond sec=second mins=minute hr=hour hrs=hour "
    "mo=month yr=year mph=mile-per-hour m/s=meter-per-second mpg=mile-per-gallon KB=kilobyte "
    "TB=terabyte Hz=hertz kHz=kilohertz MHz=megahertz GHz=gigahertz kW=kilowatt kWh=kilowatt-hour "
    "kcal=kilocalorie mmHg=millimeter-ofhg %=percent"
)


def unit_name(key: str, count: int, language: str) -> str:
    return format_unit(count, key, "long", locale=language).removeprefix(str(count)).strip()
