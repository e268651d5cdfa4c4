class Split:
    """Invoices in "books", read from a replica if there is one, and all else in "accounts"."""

    def home(self, app_label, model_name):
        return "books" if (app_label, model_name) == ("firm", "invoice") else "accounts"

    def db_for_write(self, model, **hints):
        return self.home(model._meta.app_label, model._meta.model_name)

    db_for_read = db_for_write

    def allow_migrate(self, db, app_label, model_name=None, **hints):
        return db == self.home(app_label, model_name)


class Replica:
    def db_for_read(self, model, **hints):
        return "default" if model._meta.app_label == "sessions" else "replica"

    def db_for_write(self, model, **hints):
        return "default"

    def allow_relation(self, first, second, **hints):
        return True

    def allow_migrate(self, db, app_label, **hints):
        return db == "default"
