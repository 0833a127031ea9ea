"""How secrets stand in logs, and what only looks like them. `§` is the secret."""


def _forms(text):
    return [line.replace("↵", "\n") for line in text.strip().split("\n")]


PASSWORDS = _forms(r"""
DB_PASS=§↵DB_HOST=db
export SMTP_PWD='§'
PGPASSWORD=§ psql -h db
set "REDIS_PASSWORD=§"
$env:DB_PASSWORD = "§"
DB_PASSWORD_REPLICA=§
DB_PASSWORD ?= §
ENV ADMIN_PASSWORD §
docker run -e MYSQL_ROOT_PASSWORD=§ -p 3306:3306 mysql
echo ${DB_PASSWORD:-§}
+JWT_SECRET=§
     3→CLIENT_SECRET=§
db:↵  password: §↵  port: 5432
  adminPassword: "§" # rotate
password: |↵  §↵user: me
- name: DB_PASSWORD↵  value: §
- name: DB_PASSWORD↵  value: "§"
[db]↵password = §↵host = x
spring.datasource.password=§
passphrase = '§'
{"user": "me", "password": "§", "port": 5432}
{"name": "DB_PASSWORD", "value": "§"}
{"ParameterKey": "DBPassword", "ParameterValue": "§"}
{"selector": "#password", "text": "§"}
{"value": "§", "name": "DB_PASSWORD"}
SET PASSWORD FOR 'me'@'%' = '§';
{"args": ["--password", "§"]}
{'passwd': '§'}
{"body": "{\"password\": \"§\", \"cut
curl -d "{\"password\":\"§\"}" localhost
<password>§</password>
<wsse:Password Type="PasswordText">§</wsse:Password>
<secret><![CDATA[§]]></secret>
<add key="SmtpPassword" value="§" />
<property name="connection.password">§</property>
<name>db.password</name>↵<value>§</value>
<key>Password</key>↵<string>§</string>
<user username="tomcat" password="§" roles="gui"/>
<input type="password" value="§">
Server=db;User Id=sa;Password=§;Encrypt=true
Driver={SQL};UID=sa;PWD=§;
host=db user=me password=§ dbname=shop
jdbc:mysql://db/shop?user=me&password=§&ssl=true
postgres://app:§@db.test/shop
app:§@tcp(db:3306)/shop
sqlplus scott/§@orcl
db.test:5432:shop:app:§
machine a.test login me password §
requirepass §
curl -s -u admin:§ https://a.test
curl -X POST \↵  --user "admin:§" https://a.test
curl -u a:§ a.test && curl -u b:§ b.test
wget --http-password=§ a.test
tool login --password § --verbose
java -Ddb.password=§ -jar app.jar
keytool -list -storepass §
mysql -u root -p§ shop
mysqldump -uroot -p'§' shop
sshpass -p '§' ssh me@a.test
docker login -u me -p § a.test
redis-cli -h cache -a § ping
sqlcmd -S db -U sa -P "§"
htpasswd -bc /etc/htpasswd me §
echo "root:§" | chpasswd
echo '§' | sudo -S ls
echo § | docker login --password-stdin
openssl rsa -passin pass:§ -in a.pem
kubectl create secret generic db --from-literal=password=§
helm install db --set auth.rootPassword=§,auth.user=me
az keyvault secret set --name db-password --value §
Connect-Db -Password "§"
$p = ConvertTo-SecureString "§" -AsPlainText
CREATE USER me IDENTIFIED BY '§';
ALTER ROLE me WITH LOGIN PASSWORD '§';
UPDATE users SET password = '§' WHERE id = 1;
connect(host="db", password="§")
password: str = "§"
SECRET_KEY = (↵    "§"↵)
password = os.getenv("DB_PASSWORD", "§")
password = SecretStr("§")
if password == "§":
requests.get(url, auth=("me", "§"))
smtp.login("me@a.test", "§")
const password = process.env.DB_PASSWORD || '§';
const secret = `§`;
private static final String DB_PASSWORD = "§";
source.setPassword("§");
props.put("password", "§");
DriverManager.getConnection(url, "me", "§");
password := "§"
var dbPassword string = "§"
const PASSWORD: &str = "§";
char password[] = "§";
#define WIFI_PASS "§"
define('DB_PASSWORD', '§');
$config = ['password' => '§'];
variable "db_password" {↵  type = string↵  default = "§"↵}
INSERT INTO users (id, name, password, role) VALUES (1, 'Li, Bo', '§', 'admin');
twine upload -u me -p § dist/*
<pass>§</pass>
pass: §
The password is §.
**Password:** §
| Password | § |
Password for admin: §
""")
TOKENS = _forms(r"""
AZURE_OPENAI_KEY=§
SECRET_KEY_BASE=§
GITHUB_PAT=§
token: §
client-key-data: §
//registry.a.test/:_authToken=§
{"token": "§"}
{"auths": {"a.test": {"auth": "§"}}}
{"key": "§"}
{"headers": [{"name": "Authorization", "value": "Token §"}]}
<ApiKey>§</ApiKey>
tool --api-key §
tool --token=§
vault login -token §
aws configure set aws_secret_access_key §
gh secret set DEPLOY_TOKEN --body §
curl -H "X-Api-Key: §" a.test
PRIVATE-TOKEN: §
Ocp-Apim-Subscription-Key: §
authorization: bearer §
Authorization: ApiKey §
Authorization: §
Cookie: theme=dark; sessionid=§; lang=en
Cookie: a=1; connect.sid=§
https://a.test/v1?key=§&q=1
https://a.test/blob?sv=2020&sig=§
https://a.test/cb#id_token=§
api_keys:↵  - §
OPENAI_KEY: §
public string ApiKey { get; set; } = "§";
Endpoint=sb://a.test/;SharedAccessKey=§
os.environ["API_KEY"] = "§"
os.Setenv("API_KEY", "§")
req.Header.Set("X-Auth-Token", "§")
Client.builder().apiKey("§").build()
let token = String::from("§");
api_key <- "§"
Your API key is §
""")
WORDS = _forms(r"""
POSTGRES_PASSWORD=§
  password: §↵  port: 1
password = §
{"password": "§"}
login(password='§')
Server=db;Password=§;
<password>§</password>
tool --password=§
tool --password § --verbose
mysql -p§
curl -u admin:§ a.test
""")
PLAIN = _forms(r"""
create(max_tokens=100, max_output_tokens=4096, token_limit=128000)
{"input_tokens": 123456, "token": 50256, "token_type": "bearer", "eos_token": "<|endoftext|>"}
def login(user: str, password: str, token: Optional[str] = None):
    password: str↵    api_key: SecretStr↵    secret: bytes
interface Login { password: string; token?: string }
connect(password=password, token=self.token, secret=args.secret2)
    password = raw↵    token = tokens[0]
password = request.POST.get('password1')
password = getpass.getpass("Password: ")
password = models.CharField(max_length=128)
api_key = os.environ["OPENAI_API_KEY"]
const token = process.env.GITHUB_TOKEN;
password: ${{ secrets.DB_PASSWORD }}
password: "{{ vault_db_password }}"
password: !Ref DbPassword
password = var.db_password
DB_PASS=$(cat /run/secrets/db) API_KEY=${API_KEY} TOKEN=$TOKEN
DB_PASS=↵DB_HOST=db1.test
API_KEY=<your-api-key> TOKEN=your-token-here KEY=xxxxxxxxxxxxxxxx
password: ********↵password="yourpassword"
PASSWORD_FILE=/run/secrets/db1 PWD=/home/me2 OLDPWD=/tmp
password_min_length = 12↵token_url = "https://a.test/oauth2/token"
secretName: tls-cert-2024↵secretKeyRef:↵  key: password
ACCESS_TOKEN = "access_token"
fields = ["username", "password", "address1"]
{"password": {"type": "string", "description": "The user's password"}}
{"password": null, "secret": false, "token": ""}
{"error": "Wrong password: ", "user": "me12345"}
password: The password to log in with.
Use the --password option, or reset your password 30 days later.
{"nextPageToken": "CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA", "order_id": "#W2378156"}
{"idempotency_key": "8e03978e40d543e8bc936894a57f9324", "public_key": "4QUZQ4c7bZuJ4o4L2QKj"}
{"key": "PROJ-1234", "session_id": "8e03978e-40d5-43e8-bc93-6894a57f9324"}
{"key": "8e03978e-40d5-43e8-bc93-6894a57f9324", "Key": "logs/2024/01/a1b2c3.json.gz"}
sorted(rows, key=lambda row: row[0], primary_key=True)
If I pass `shop_id=1`, then pass 'UTC-05:00'.
PASS: test_login_2↵--- PASS: TestToken2 (0.00s)
[('auth', '0001_initial')]
mkdir -p build2 && docker run -u 1000:1000 -p 8080:80 app && mysql -u root -p shop
docker run --name mongo -p 27017:27017 mongo && find /var/lib/mysql -print
docker run --user app:staff image
https://a.test:8080/a@b git@a.test:me/repo.git
key: deps-v2-linux-x64-node18↵imagePullSecret: regcred↵pin: numpy==1.26.4
password_changed: 2024-01-01T00:00:00Z
<label for="password">Password</label>
SELECT password FROM users WHERE token = $1
""")
