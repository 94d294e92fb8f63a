"""A primary key for Django, on the allocator in the setting `LEAF_IDS`."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.db import connections, models, router
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.signals import pre_save
from django.dispatch import receiver

from . import Allocator, Sequence, UnknownKeyError

if TYPE_CHECKING:
    _BigIntegerField = models.BigIntegerField[int | None, int]
else:
    _BigIntegerField = models.BigIntegerField

_sequences: dict[str, Sequence] = {}
# It stands for a new row's ID until the statement is compiled, when its database is known.
_TO_BE_DRAWN = object()
# In an object's state: the ID that was drawn for it, as opposed to one that the program gave.
_DRAWN_ID = "leaf_drawn_id"


@dataclass
class _IdToInsert:
    """A new object's ID in its `INSERT`, which alone knows whether it is an upsert."""

    instance: models.Model
    attribute: str
    drawn: int

    def as_sql(self, compiler: Any, _: BaseDatabaseWrapper) -> tuple[str, list[int]]:
        if compiler.query.on_conflict:
            # After a conflict the row has its old ID, so the object must not claim the new one.
            setattr(self.instance, self.attribute, None)
        return "%s", [self.drawn]


def _allocator() -> Allocator:
    # A URL in the settings would show its password on Django's error pages.
    allocator = getattr(settings, "LEAF_IDS", None)
    if not isinstance(allocator, Allocator):
        raise ImproperlyConfigured(
            'add LEAF_IDS = leaf_ids.Allocator("postgres://...") to the settings'
        )
    return allocator


@receiver(setting_changed)
def _forget_the_store(setting: str, **_: object) -> None:
    if setting == "LEAF_IDS":
        _sequences.clear()


@receiver(pre_save)
def _allow_for_a_fixture(instance: models.Model, raw: bool, using: str, **_: object) -> None:
    """Django moves its own sequences past the rows of a fixture too."""
    field = instance._meta.pk
    if raw and isinstance(field, IdField):
        if instance.pk is None:
            instance.pk = field._sequence(using).next_id()
        else:
            field._sequence(using)._skip_past(instance.pk)


class IdField(_BigIntegerField):
    """A primary key that is drawn when its row is first saved, also by `bulk_create`.

    `key` is the counter's name, which must never change. If the store lacks that key, it is
    created above the highest ID of the tables that use it, and not below the `floor`.
    """

    non_db_attrs = (*models.Field.non_db_attrs, "key", "floor")

    def __init__(self, *args: Any, key: str, floor: int | None = None, **kwargs: Any) -> None:
        if not kwargs.get("primary_key", True) or "default" in kwargs:
            raise TypeError("IdField is a primary key, and is its own default")
        self.key = key
        self.floor = floor
        kwargs.setdefault("editable", False)
        kwargs.update(primary_key=True, blank=True)
        super().__init__(*args, **kwargs)

    def deconstruct(self) -> Any:
        name, path, args, kwargs = super().deconstruct()
        del kwargs["blank"]
        kwargs["key"] = self.key
        if self.editable:
            kwargs["editable"] = True
        if self.floor is not None:
            kwargs["floor"] = self.floor
        return name, path, args, kwargs

    @cached_property
    def db_returning(self) -> bool:
        """Where it can, the database says which ID a row has, since an upsert keeps the old one."""
        return all(connections[alias].vendor in ("postgresql", "sqlite") for alias in connections)

    def get_pk_value_on_save(self, instance: models.Model) -> int | None:
        if self.db_returning:
            return None
        database = router.db_for_write(self.model, instance=instance)
        drawn = self._sequence(database).next_id()
        instance._state.adding = True
        vars(instance._state)[_DRAWN_ID] = drawn
        return drawn

    def pre_save(self, model_instance: models.Model, add: bool) -> Any:
        value = getattr(model_instance, self.attname)
        if add and value is None:
            return _TO_BE_DRAWN
        state = model_instance._state
        if add and state.adding and value == vars(state).get(_DRAWN_ID):
            return _IdToInsert(model_instance, self.attname, value)
        return value

    def get_db_prep_save(self, value: Any, connection: BaseDatabaseWrapper) -> Any:
        if value is _TO_BE_DRAWN:
            return self._sequence(connection.alias).next_id()
        return super().get_db_prep_save(value, connection)

    def _sequence(self, database: str) -> Sequence:
        if self.key not in _sequences:
            sequence = _allocator().sequence(self.key, floor=self.floor)
            try:
                sequence.open()
            except UnknownKeyError:
                start = max(self._highest_id(database) + 1, self.floor or 1)
                _allocator().sequence(self.key, create=True, start=start, floor=self.floor).open()
            _sequences[self.key] = sequence
        return _sequences[self.key]

    def _highest_id(self, database: str) -> int:
        tables = connections[database].introspection.table_names()
        sharers = [
            model
            for model in self.model._meta.apps.get_models()
            if isinstance(model._meta.pk, IdField)
            and model._meta.pk.key == self.key
            and model._meta.db_table in tables
        ]
        return max(
            model._base_manager.using(database).aggregate(top=models.Max("pk"))["top"] or 0
            for model in {self.model, *sharers}
        )
