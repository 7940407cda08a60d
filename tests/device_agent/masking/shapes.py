"""Texts with a secret in them, and texts without. No secret is written out: each is made up at run time."""

import base64
import random
import string

ALPHANUMERIC = string.ascii_letters + string.digits
HEX = "0123456789abcdef"


def made_up(length, alphabet=ALPHANUMERIC):
    return "".join(random.Random(length).choices(alphabet, k=length))


KEY = made_up(32)
WEAK = "hunter" + "2"
WORD = "sword" + "fish"

# § stands for the secret. These hide any password, even a plain word.
PASSWORD_SHAPES = r"""
DB_PASSWORD=§
export PGPASSWORD='§' && psql
MYSQL_PWD=§ mysql -u root
docker run -e POSTGRES_PASSWORD=§ -d postgres
      - RABBITMQ_DEFAULT_PASS=§
    POSTGRES_PASSWORD: §
  password: § # rotate
  password: "§"
password = §
password="§"
spring.datasource.password=§
{"user": "bob", "password": "§", "port": 1}
{"body": "{\"password\":\"§\"}"}
"A=1\nDB_PASSWORD=§\nB=2"
{'passwd': '§'}
<password>§</password>
<db:Password><![CDATA[§]]></db:Password>
<add key="DbPassword" value="§" />
<Resource username="app" password="§"/>
<key>Password</key>⏎<string>§</string>
- name: DB_PASSWORD⏎  value: §
{"name": "DB_PASSWORD", "value": "§"}
variable "db_password" {⏎  type = string⏎  default = "§"⏎}
password: |⏎  §⏎user: bob
master_password     = "§"
const dbPassword = `§`;
password: str = "§"
password := "§"
var password string = "§"
let password: &str = "§";
char password[] = "§";
$config['password'] = '§';
:password => '§',
define('DB_PASSWORD', '§');
source.setPassword("§");
os.getenv("DB_PASSWORD", "§")
process.env.DB_PASSWORD || '§'
$env:DB_PASSWORD = "§"
connect(user="bob", password="§")
requests.get(url, auth=("bob", "§"))
DB_PASSWORD=${DB_PASSWORD:-§}
Server=db;User Id=sa;Password=§;Encrypt=true
host=db user=bob password=§ dbname=app
jdbc:mysql://db/app?user=bob&password=§&ssl=true
postgres://bob:§@db:5432/app
redis://:§@cache/0
bob:§@tcp(db:3306)/app
jdbc:oracle:thin:scott/§@db:1521:orcl
db.example.com:5432:app:bob:§
machine example.com login bob password §
requirepass §
ENV DB_PASSWORD §
mysql -u root -p§ app
tool --password=§ --verbose
tool --user bob --password § --verbose
keytool -list -storepass §
java -Ddb.password=§ -jar app.jar
curl -u bob:§ https://example.com
sshpass -p '§' ssh host
redis-cli -h cache -a § ping
docker login -u bob -p § example.com
echo § | docker login --password-stdin
echo 'root:§' | chpasswd
openssl rsa -passin pass:§ -in a.pem
kubectl create secret generic db --from-literal=password=§
CREATE USER bob WITH PASSWORD '§';
alter user 'bob'@'%' identified by '§';
**Password:** `§`
psk="§"
<name>db.password</name>⏎<value>§</value>
Driver=x;UID=sa;PWD={§};
curl -d 'password=§&user=bob' example.com
vault kv put secret/app password=§
ConvertTo-SecureString "§" -AsPlainText
["--password", "§"]
  password: &shared §
jwt.sign(payload, "§")
kind: Secret⏎data:⏎  url: §⏎type: Opaque
data:⏎  url: §⏎kind: Secret
"""

# These hide a password with a digit in it.
MIXED_SHAPES = r"""
{user: bob, password: §}
The password is §.
Log in with the password `§`, then change it.
| DB_PASSWORD | § |
machine example.com⏎  login bob⏎  password §
Cookie: theme=dark; sessionid=§; lang=en
Authorization: Basic §
token: §
"""

KEY_SHAPES = r"""
API_KEY = "§"
"SecretAccessKey": "§",
aws_session_token = §
aws configure set aws_secret_access_key §
X-API-Key: §
curl -H "Authorization: Bearer §" https://example.com
{"Authorization": "token §"}
headers.set("X-Auth-Token", "§")
PRIVATE-TOKEN: §
Set-Cookie: id=§; Path=/; HttpOnly
https://example.com/?access_token=§&page=2
https://example.com/blob?sv=2024&sig=§
https://§@example.com/repo.git
https://x-access-token:§@example.com/repo.git
AccountName=a;AccountKey=§;EndpointSuffix=example.com
//registry.example.com/:_authToken=§
npmAuthToken: §
Authorization: Token token=§
{"auths": {"example.com": {"auth": "§"}}}
    client-key-data: §
PrivateKey = §
SECRET_KEY_BASE=§
MAILER_KEY=§
API_KEY_MAILER=§
gh secret set DEPLOY_TOKEN --body §
- **API key**: §
Your API key is §.
send Bearer § along
https://hooks.slack.com/services/§
https://discord.com/api/webhooks/123/§
"""

TOKENS = [
    *(prefix + made_up(40) for prefix in ("ghp_", "github_pat_", "glpat-", "hf_", "xai-", "npm_", "gsk_")),
    *(prefix + made_up(40) for prefix in ("sk-", "sk-proj-", "sk_live_", "xoxb-", "ya29.", "hvs.", "AIza")),
    *(prefix + made_up(40) for prefix in ("dckr_pat_", "tskey-auth-", "whsec_", "GOCSPX-", "pypi-AgE")),
    "peerhail-admin-" + made_up(48, HEX),
    "peerhail-invite-" + made_up(60, string.ascii_lowercase),
    "sk-ant-api03-" + "aB3_" * 10,
    "sk-ant-api03-" + string.ascii_lowercase[:24],
    "AKIA" + "A1" * 8,
    "dop_v1_" + made_up(64, HEX),
    f"SG.{made_up(22)}.{made_up(43)}",
    f"eyJ{made_up(20)}.eyJ{made_up(30)}.{made_up(43)}",
    f"{'1' * 9}:AA{made_up(33)}",
    f"$2b$12${made_up(53)}",
]


def _lines(table):
    return [line.replace("⏎", "\n") for line in table.strip().splitlines()]


SHAPES = [
    *((shape, secret) for shape in _lines(PASSWORD_SHAPES) for secret in (WORD, WEAK, KEY)),
    *((shape, secret) for shape in _lines(MIXED_SHAPES) for secret in (WEAK, KEY)),
    *((shape, secret) for shape in _lines(KEY_SHAPES) for secret in (KEY, made_up(40, HEX))),
    *(("see § there", token) for token in TOKENS),
    ('"password": "§"', "correct horse battery"),
    ("password: §", "correct horse battery"),
    ('"password": "§"', r"a\"b;c#d9xyz12"),
    ("export DB_PASSWORD=§ and on", "correct-horse-battery"),
    ("(DB_PASSWORD=§)", "correct-horse-battery"),
    ("DB_PASSWORD=§", "pa$$w0rd&more!"),
    ("POSTGRES_PASSWORD: §", "password"),
    ("SECRET_KEY=§", "q(1w&e2=r#t3)y*u4"),
    ('PASSPHRASE="§"', "this is the way in"),
    ('{"auth": "§"}', base64.b64encode(b"user:pass").decode()),
    ("MYSQL_ROOT_PASSWORD=§", "my-secret-pw"),
    ("Authorization: Bearer § and on", "a" * 30),
    ("aws_secret_access_key = § and on", "aB3/" * 10),
    ("postgres://bob:§@db/app", "up/down"),
    ("postgres://bob:§@db/app", "p@ss/word"),
    ("https://bob:§@example.com/@scope/name", "p@ss"),
    ("İstanbul ß \ud800 password: §", WEAK),
]

ORDINARY = _lines(r"""
A key file starts with -----BEGIN PRIVATE KEY----- and goes on in base64.⏎⏎Keep it safe.
between `-----BEGIN PRIVATE KEY-----` and `-----END PRIVATE KEY-----`
-----BEGIN PRIVATE KEY-----⏎...⏎-----END PRIVATE KEY-----
TOKEN=os.environ.get('X')
TOKEN=$TOKEN_FROM_VAULT.
git checkout sk-fix-the-login-redirect
git checkout sk-1234-fix-a-bug-in-v2-login
The task-scheduler-configuration-file at http://host:8080/a@b
def login(user: str, password: str, token: Token | None = None) -> None:
    password: SecretStr
  password: string;
    password = getpass("Password: ") + prompt("More: ")
    self.password = password
connect(password=password, api_key=settings.API_KEY)
const apiKey = process.env.API_KEY;
url = "?password=" + password + "&user=" + user
password: ${DB_PASSWORD}
token: ${{ secrets.GITHUB_TOKEN }}
password: "{{ vault_password }}"
API_KEY=<your-key>
API_KEY=your-api-key-here
API_KEY=xxxxxxxx
API_KEY=sk-...
headers = {"Authorization": f"Bearer {token}"}
Authorization: Bearer YOUR_TOKEN
Use Bearer authentication for this.
postgres://user:password@localhost/app
postgres://app:${PASSWORD}@db/app
PASSWORD_FILE=/run/secrets/db
private_key: ./certs/server.pem
PWD=/home/bob/src
password: required
Password: must be at least 8 characters
"password": "Enter your password"
The password is stored in the vault.
Pass the --password option to set it.
mysql -u root -p database
token = "identifier"
Token(type="NAME", token="if")
ACCESS_TOKEN = "access_token"
fields = ["password", "username"]
max_tokens=4096
DB_PASSWORD=`cat file`
API_KEY=api_key
The token is RS256-signed.
docker run --name mongo -p 27017:27017 mongo
def sign(private_key: ed25519.Ed25519PrivateKey, key: Ed25519PrivateKey): ...
f(e){if(r.password=null,t.at(-1)!=r.x)o.key=r.C0.ESC+r.C0.ESC}
const token = error62 ?? other;
INFO_KEY = "io.modelcontextprotocol/clientInfo"
The username and password were given with the --username and --password options.
--- PASS: TestLogin2 (0.00s)
fetch(url, {credentials: "include"})
secretName: tls-2024
commit 0123456789abcdef0123456789abcdef01234567
cache_key = "0123456789abcdef0123456789abcdef"
{"key": "123e4567-e89b-12d3-a456-426614174000"}
kind: ConfigMap⏎data:⏎  mode: fast
""")
