"""The file formats of saved models and cached stages. This package knows no model class."""
