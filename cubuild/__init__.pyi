from cubuild.api.build import Built as Built
from cubuild.api.bundle import Bundle as Bundle
from cubuild.api.images import ImageChoice as ImageChoice
from cubuild.api.package import Package as Package
from cubuild.api.public import Tested as Tested
from cubuild.api.public import build as build
from cubuild.api.public import bundle as bundle
from cubuild.api.public import load as load
from cubuild.api.public import package as package
from cubuild.api.public import test as test
from cubuild.api.sites import Placement as Placement
from cubuild.base.errors import CubuildError as CubuildError
from cubuild.base.errors import FailedError as FailedError
from cubuild.base.errors import InputError as InputError
from cubuild.base.errors import Problem as Problem
from cubuild.base.errors import UnavailableError as UnavailableError
from cubuild.base.report import Reporter as Reporter
from cubuild.base.settings import Settings as Settings
from cubuild.machines.access import Access as Access
from cubuild.project.model import Project as Project
from cubuild.smoke.model import Options as Options

__version__: str
